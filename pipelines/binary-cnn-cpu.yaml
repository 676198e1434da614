about: The main study's network and augmentation, with a smaller input and a shorter schedule.
needs: two cores for about 20 minutes.
extends: [binary-cnn]
networks:
  cnn:
    input_size: 32
    learning_rate: 2.0e-3
    schedule: one-cycle
    epochs: 4
    patience: 3
