about: The soft-vote study at 64 px, on two folds and a short schedule.
needs: two cores for about 20 minutes.
notes: For a fixed time, two folds give each network more steps than five do.
extends: [soft-vote]
split: {folds: 2}
networks:
  cnn:
    input_size: 64
    centre: true
    schedule: one-cycle
    epochs: 30
    patience: null
