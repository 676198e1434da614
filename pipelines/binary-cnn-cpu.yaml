about: The main study's network and augmentation, with a smaller input and a shorter schedule.
needs: two cores for about 20 minutes.
extends: [binary-cnn]
networks:
  cnn:
    input_size: 64
    centre: true
    learning_rate: 2.0e-3
    schedule: one-cycle
    epochs: 7
    plain_epochs: 6
    patience: 7
