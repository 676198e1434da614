about: The network of `best` on the Ozturk films, COVID against no finding.
needs: pretrained weights; two cores for about five minutes.
notes: Five folds and no test set, as for DarkCovidNet, whose folds were not grouped by patient.
extends: [sources/ozturk, parts/best-network]
classes: [normal, covid]
split: {test: 0, name: ozturk-binary}
augment: {factor: 3}
networks:
  mobilenet: {epochs: 4}
