# COVID-19 Radiography Database: Chowdhury et al. 2020, Rahman et al. 2021. For academic use.
sources:
  radiography:
    url: kaggle://tawsifurrahman/covid19-radiography-database/versions/5
