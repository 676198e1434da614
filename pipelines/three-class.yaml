about: A CNN against a DNN, three pretrained networks and twelve classical models, on three classes.
needs: pretrained weights; a GPU, or two cores for hours.
notes: |
  The study merges 66 Cohen films into the Radiography Database without listing them; these are a
  seeded draw. It says "mostly frozen": the last block of each backbone is trained. It gives the
  DNN's weight decay no value. Its AUC is from hard labels; this one is from probabilities.
extends: [sources/radiography, sources/cohen, parts/three-class-models]
sources:
  radiography:
    labels: {Viral Pneumonia: pneumonia}
    caps: {normal: 285, covid: 219, pneumonia: 285}
  cohen:
    filters:
      finding: ["*COVID-19*"]
    caps: {covid: 66}
