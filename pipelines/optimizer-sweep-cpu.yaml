about: The optimizer table at 32 px, on one fold, without augmentation, over five epochs.
needs: two cores for about ten minutes.
notes: At the study's learning rate of 1e-6 nothing moves in so few steps, so it is 1e-3 here.
extends: [optimizer-sweep]
augment:
  factor: 1
networks:
  cnn:
    input_size: 32
    centre: true
    learning_rate: 1.0e-3
    epochs: 2
tune:
  optimizers:
    folds: 1
    space:
      epochs: [1, 2, 3, 4, 5]
