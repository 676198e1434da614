# Recipe: sample. The main study's network, shrunk, on 300 synthetic phantoms.
# Needs: two cores for a minute or two; no network.
#
# The phantoms show no real disease, and scores on them say nothing about patients.
# One sick phantom in six shows nothing, so the operating point asks for a sensitivity of 0.75.

# Of two, the last is positive
classes: [normal, covid]

# Merged into one data set
sources:
  sample:
    # A folder, zip or tar; https://; s3://; git+URL@COMMIT; kaggle://OWNER/NAME/versions/N;
    # or `sample`, the built-in synthetic phantoms
    url: sample
    # SHA-256 of the download; null pins the first one
    checksum: null
    # true: scored, never trained on
    external: false
    # CSV or xlsx in the source; null: one folder a class
    table: metadata.csv
    # The table's column names
    columns:
      # File name or path, with or without its extension
      file: file
      # The finding
      label: label
      # Patient id
      patient: patient
      # View; scores are broken down by it
      view: view
      # Sex; likewise
      sex: sex
      # Age; likewise
      age: age
      # train, val or test; null finds a column named like `split`
      split: null
    # Label: class, where the names differ. * is a wildcard; a bare * takes the rest
    labels: {}
    # Column or DICOM field: [values to keep]. `path` is the file
    filters: {}
    # Leave out what the table or header marks as lateral or CT
    frontal_only: true
    # Keep the source's own test set; false splits its films anew
    own_test: true
    # File in the source that lists its test films; null finds one like test_list.txt
    test_list: null
    # Class: most films to take
    caps: {}
    # Regular expression on the film's path, whose first group is the patient;
    # auto for the well-known layouts; null for none
    patient_pattern: auto
    # Failing a column or pattern, use DICOM's PatientID
    patient_header: true
    # Keeps these ids apart from equal ids in other sources
    patient_prefix: ''

# How films are stored
image:
  # Side of the stored gray squares, in pixels
  size: 224

# Which films are used
prepare:
  # Share of a source's films that may be bad or missing
  max_unreadable: 0.05
  # Undersample each class to the size of the smallest
  balance: false
  # For caps and undersampling
  seed: 0

# Patients and twins always stay together
split:
  # Share held out for testing, in steps of 0.05; 0 for no test set
  test: 0.2
  # Cross-validation folds
  folds: 5
  # For the test set and the folds
  seed: 0
  # Films keep the places recorded under this name in splits/; a new one starts afresh
  name: main

# Edges are filled with the nearest pixel
augment:
  # Rows for each film, the original included; 1 for none
  factor: 10
  # Degrees either way
  rotation: 15.0
  # Degrees either way, as in Keras
  shear: 0.2
  # Share of the width, either way
  width_shift: 0.2
  # Share of the height, either way
  height_shift: 0.2
  # Each axis is scaled by its own draw from 1 - zoom to 1 + zoom
  zoom: 0.2
  # Pixels are multiplied by 1 - brightness to 1 + brightness
  brightness: 0.2
  # More albumentations transforms, as Name: {arguments}
  extra: {}
  # With the film and the variant, decides each draw
  seed: 0

# Each is trained on every fold
networks:
  cnn:
    # A pretrained timm model to put before the layers
    backbone: null
    # Local file of its weights; null downloads them
    weights: null
    # SHA-256 of that file
    weights_checksum: null
    # Its last blocks to train; null for all
    trainable_layers: null
    # conv N, pool, flatten, average, dense [N] [l2=X], dropout [RATE]. The output is added
    layers: [conv 32, conv 64, pool, dropout, conv 64, pool, dropout, conv 128, pool, dropout, flatten, dense, dropout]
    # valid or same
    padding: valid
    # 1, or 3 to read gray as equal red, green and blue
    channels: 3
    # Side that the network sees, up to image.size
    input_size: 32
    # Pixels are divided by 255; true then takes them to -2 to 2, which learns faster
    centre: true
    # For `dense` without a number
    dense_units: 64
    # For `dropout` without a rate
    dropout: 0.25
    # adam, sgd, rmsprop, adadelta, adagrad, adamax, nadam or ftrl
    optimizer: adam
    # The peak, under a schedule
    learning_rate: 0.002
    # constant, cosine or one-cycle
    schedule: one-cycle
    # Decoupled from the gradient, as in Keras
    weight_decay: 0.0
    # Rows a step
    batch_size: 32
    # Most passes over the augmented rows
    epochs: 3
    # Each epoch takes only this many of a film's rows, in turn; null for all
    rows_per_film: null
    # How many epochs, at the end, use only the original films. The schedule restarts there
    plain_epochs: 0
    # Stop after this many epochs with no lower validation loss, and keep the best weights.
    # null runs every epoch and keeps the last
    patience: 3
    # Weigh each class by the inverse of its size
    class_weights: false
    # float32, bfloat16, or auto: bfloat16 where the hardware has it
    precision: auto
    # For initial weights, dropout and the order of rows
    seed: 0

# Classical models, on the same folds
baselines:
  # Any of linear-svm, svm, random-forest, knn, logistic-regression, gaussian-nb,
  # bernoulli-nb, decision-tree, gradient-boosting, xgboost, mlp, nearest-centroid,
  # perceptron, adaboost
  models: []
  # `pixels`, or a network whose last hidden layer they read
  features: pixels
  # Side of the image, for `pixels`
  size: 100
  # For the models that draw at random
  seed: 0

# Soft votes, as name: [models]
ensembles: {}

# Hyperparameter searches, scored on cross-validation
tune: {}

# Scores and the report
evaluate:
  # Bootstrap draws for the 95% intervals
  resamples: 2000
  # sensitivity or specificity: what the operating point must reach
  operating_metric: sensitivity
  # Its wanted value on validation films
  operating_target: 0.75
  # For the bootstrap
  seed: 0

# Resources. Nothing is computed again when these change
cluster:
  # Most cores to use; null for all
  cpus: null
  # What networks train on: cpu, gpu, or auto for GPUs when Ray has any
  device: auto
  # Folds or trials that share one GPU
  folds_per_gpu: 1
  # Workers that share each batch of one fold
  workers_per_fold: 1
  # Most memory a node keeps a network's rows in; a larger set streams from disk
  memory_gb: 4.0
  # s3://BUCKET/FOLDER for unfinished runs; null keeps them in the project
  checkpoints: null
  # How long to wait when the nodes are busy or gone
  wait_seconds: 20
