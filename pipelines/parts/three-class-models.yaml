classes: [normal, pneumonia, covid]
prepare: {balance: true}
split: {test: 0, folds: 10, name: three-class}
augment: {factor: 1}
networks:
  cnn:
    <<: &shared {input_size: 100, channels: 1, epochs: 50, patience: null}
    layers: [conv 32, conv 64, pool, flatten, dense 120, dropout 0.25, dense 60, dropout 0.4]
    padding: same
    learning_rate: 1.0e-3
  dnn:
    <<: *shared
    layers: [flatten, dense 512, dropout 0.5, dense 512]
    learning_rate: 1.0e-4
    weight_decay: 1.0e-4
  vgg16: &pretrained
    <<: *shared
    backbone: vgg16.tv_in1k
    trainable_layers: 1
    schedule: constant
    layers: [flatten, dropout 0.5, dense 64 l2=0.001, dropout 0.5]
    learning_rate: 1.0e-5
  resnet50: {<<: *pretrained, backbone: resnet50.tv_in1k}
  inception-v3: {<<: *pretrained, backbone: inception_v3.tv_in1k}
baselines:
  models:
    [linear-svm, random-forest, knn, logistic-regression, gaussian-nb, bernoulli-nb, decision-tree,
     gradient-boosting, xgboost, mlp, nearest-centroid, perceptron]
