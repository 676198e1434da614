about: The network of `best` on the Ozturk films, COVID against no finding.
needs: pretrained weights; two cores for some minutes.
extends: [best-ozturk]
classes: [normal, covid]
