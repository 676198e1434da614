# Ozturk et al. 2020, from Cohen et al. and NIH ChestX-ray8.
sources:
  ozturk:
    url: git+https://github.com/muhammedtalo/COVID-19@ee3e2cffc0824711bed675275506b26f19be7198
    labels: {Covid-19: covid, No_findings: normal}
    patient_pattern: '^(\d{8})_\d{3}'
