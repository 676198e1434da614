augment: {rotation: 7, shear: 0, width_shift: 0.04, height_shift: 0.04, zoom: 0.08, brightness: 0.15}
networks:
  mobilenet:
    backbone: mobilenetv3_large_100.ra_in1k
    trainable_layers: 10
    layers: [average, dropout]
    input_size: 224
    dropout: 0.2
    learning_rate: 2.0e-3
    schedule: one-cycle
    epochs: 3
    rows_per_film: 1
    patience: null
