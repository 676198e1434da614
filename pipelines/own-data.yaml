about: A small CNN for your own class folders. `init --data` starts from it.
needs: a folder with one folder a class; two cores.
notes: It downloads nothing. A pretrained backbone, as in the recipe `best`, is more accurate.
networks:
  cnn:
    input_size: 48
    centre: true
    learning_rate: 2.0e-3
    schedule: one-cycle
    epochs: 10
    plain_epochs: 9
    patience: null
    class_weights: true
