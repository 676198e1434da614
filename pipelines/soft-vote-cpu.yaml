about: The soft-vote study at 32 px, on a short schedule.
needs: two cores for about ten minutes.
extends: [soft-vote]
networks:
  cnn:
    input_size: 32
    centre: true
    schedule: one-cycle
    epochs: 6
    patience: null
