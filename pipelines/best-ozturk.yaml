about: The network of `best` on the Ozturk films' three classes, grouped by patient.
needs: pretrained weights; two cores for about ten minutes.
extends: [best-ozturk-binary]
classes: [normal, pneumonia, covid]
split: {name: ozturk}
augment: {factor: 5}
networks:
  mobilenet: {epochs: 5}
