about: The main study as published, COVID against normal with a four-convolution CNN.
needs: GPUs. Five folds of up to 300 epochs take a week or more on two cores.
notes: |
  The study credits its 3,000 + 3,000 films to the Cohen collection, which is far smaller;
  they come from the Radiography Database here. Its layer table is for 256 px and its text says
  224 px, which is used. It gives no patience for early stopping. It scored augmented
  validation rows; only original films are scored here.
extends: [sources/radiography, sources/actualmed]
sources:
  radiography:
    caps: {normal: 3000, covid: 3000}
split: {name: radiography}
networks:
  cnn: {learning_rate: 1.0e-6, epochs: 300}  # the default layers are this study's
