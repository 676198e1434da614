about: The most accurate COVID-against-normal model that was found for a CPU.
needs: pretrained weights; two cores for about 25 minutes; 8 GB of memory.
notes: The augmentation is milder than the main study's, and an epoch takes one of a film's ten rows.
extends: [sources/radiography, sources/actualmed, parts/best-network]
sources:
  radiography:
    caps: {normal: 3000, covid: 3000}
split: {name: radiography}
