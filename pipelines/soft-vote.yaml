about: A 20-layer CNN, four classifiers on its features, and their soft vote.
needs: a GPU, or two cores for days.
notes: |
  The study gives only the size of the flatten (25,088) and the dense layer; this stack fits them.
  It gives no learning rate, folds or augmentation. The classifiers read the 64 dense units.
extends: [sources/radiography, sources/actualmed]
sources:
  radiography:
    caps: {normal: 3616, covid: 3616}
split: {test: 0.1, name: soft-vote}
augment: {factor: 1}
networks:
  cnn:
    layers:
      [conv 32, conv 64, pool, dropout, conv 64, pool, dropout, conv 128, pool, dropout,
       conv 256, pool, dropout, conv 512, pool, dropout, flatten, dense, dropout]
    padding: same
    learning_rate: 1.0e-3
    epochs: 50
baselines:
  models: [decision-tree, random-forest, svm, adaboost]
  features: cnn
ensembles:
  vote: [decision-tree, random-forest, svm, adaboost]
