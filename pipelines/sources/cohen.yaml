# COVID-19 Image Data Collection: Cohen et al. 2020. Each row gives its image's licence.
sources:
  cohen:
    url: git+https://github.com/ieee8023/covid-chestxray-dataset@78543292f8b01d5e0ed1d0e15dce71949f0657bb
    table: metadata.csv
    columns: {file: filename, label: finding, patient: patientid, view: view, sex: sex, age: age}
    labels: {"*COVID-19*": covid, No Finding: normal}
    filters:
      modality: [X-ray]
      view: [PA, AP, AP Supine, AP Erect]
    patient_prefix: cohen-
