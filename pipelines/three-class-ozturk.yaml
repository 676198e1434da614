about: The three-class study's models on the Ozturk films, reduced for a CPU.
needs: pretrained weights; two cores for about seven minutes.
notes: |
  Against the study: 40 px for the CNN, the DNN and the classical models, 10 epochs, and frozen
  backbones whose heads learn at 1e-3.
extends: [sources/ozturk, parts/three-class-models]
split: {name: three-class-ozturk}
networks:
  cnn: {input_size: 40, epochs: 10}
  dnn: {input_size: 40, epochs: 10}
  vgg16: &frozen {trainable_layers: 0, epochs: 10, learning_rate: 1.0e-3}
  resnet50: *frozen
  inception-v3: *frozen
baselines:
  size: 40
