about: A fine-tuned ImageNet backbone on 70 COVID and 80 normal films.
needs: pretrained weights; two cores for about six minutes.
notes: |
  The study names no backbone, depth of fine-tuning, schedule or number of rotated copies, and does
  not list its films: these are VGG16's last two convolutions, on a seeded draw. A softmax over two
  classes is one sigmoid unit. With 30 test films, read the intervals and not the point.
extends: [sources/radiography, sources/actualmed]
sources:
  radiography:
    caps: {normal: 80, covid: 70}
split: {name: transfer}
augment: {factor: 2, rotation: 15, shear: 0, width_shift: 0, height_shift: 0, zoom: 0, brightness: 0}
networks:
  vgg16:
    backbone: vgg16.tv_in1k
    trainable_layers: 2
    layers: [average, dense]
    learning_rate: 2.0e-4
    schedule: one-cycle
    batch_size: 8
    epochs: 4
    patience: null
