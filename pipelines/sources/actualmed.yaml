# Actualmed, Universitat Jaume I and the COVID-Net team. For research use.
sources:
  actualmed:
    url: git+https://github.com/agchung/Actualmed-COVID-chestxray-dataset@27240dd8dec9454bc97f9f3c0c432ef434de2517
    external: true
    table: metadata.csv
    columns: {file: imagename, label: finding, patient: patientid, view: view}
    labels: {COVID-19: covid, No finding: normal}
