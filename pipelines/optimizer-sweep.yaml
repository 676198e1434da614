about: The main study's table of eight optimizers, each read at five epoch counts.
needs: GPUs, for 40 runs of 400 epochs.
notes: |
  The study does not say how its table was scored; here it is the mean over the validation folds.
  Early stopping is off, so that each row is the epoch it names.
extends: [binary-cnn]
networks:
  cnn:
    patience: null
tune:
  optimizers:
    network: cnn
    space:
      optimizer: [adam, sgd, rmsprop, adadelta, adagrad, adamax, nadam, ftrl]
      epochs: [50, 100, 200, 300, 400]
