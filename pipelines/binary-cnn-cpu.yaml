about: The main study's network and augmentation, with a smaller input and a shorter schedule.
needs: two cores for about 35 minutes.
notes: |
  Against the study: 64 px, centred pixels, and one epoch on the 10× set followed by six on the
  originals, each part under its own one-cycle schedule.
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
