about: The soft-vote study's four classifiers and their vote, on the features of `best`.
needs: pretrained weights; two cores for about 30 minutes; 8 GB of memory.
extends: [best]
baselines:
  models: [decision-tree, random-forest, svm, adaboost]
  features: mobilenet
ensembles:
  vote: [decision-tree, random-forest, svm, adaboost]
