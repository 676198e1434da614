about: The main study's network, shrunk, on 300 synthetic phantoms.
needs: two cores for a minute or two; no network.
notes: |
  The phantoms show no real disease, and scores on them say nothing about patients.
  One sick phantom in six shows nothing, so the operating point asks for a sensitivity of 0.75.
sources:
  sample:
    url: sample
    table: metadata.csv
    columns: {patient: patient, view: view, sex: sex, age: age}
evaluate: {operating_target: 0.75}
networks:
  cnn:
    input_size: 32
    centre: true
    learning_rate: 2.0e-3
    schedule: one-cycle
    epochs: 3
    patience: 3
