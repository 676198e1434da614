about: A vote of two pretrained networks on the Ozturk films' three classes, grouped by patient.
needs: pretrained weights; two cores for about 15 minutes.
extends: [best-ozturk-binary]
classes: [normal, pneumonia, covid]
augment: {factor: 5}
networks:
  mobilenet: {epochs: 5}
  efficientnet:
    backbone: efficientnet_b0.ra_in1k
    trainable_layers: 9
    layers: [average, dropout]
    dropout: 0.2
    learning_rate: 2.0e-3
    schedule: one-cycle
    epochs: 4
    rows_per_film: 1
    patience: null
ensembles:
  vote: [mobilenet, efficientnet]
