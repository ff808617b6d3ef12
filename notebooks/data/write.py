"""Write the notebooks' labelled files from the bundled data. docs/datasets.md has their credit."""

from pathlib import Path

import pyreadstat

import multinomial as mn

HERE = Path(__file__).parent
NHANES = {
    "Depressed": "Felt depressed",
    "Age": "Age (years)",
    "Gender": "Sex",
    "Race1": "Race or ethnicity",
    "Education": "Education",
    "Poverty": "Income-to-poverty ratio",
    "BMI": "Body mass index (kg/m²)",
    "PhysActive": "Physically active",
    "wt": "Sampling weight",
    "SDMVPSU": "Cluster",
    "SDMVSTRA": "Stratum",
}
ELECTION = {
    "party": "Party identification",
    "identity": "Party identification, in seven steps",
    "age": "Age (years)",
    "income": "Income ($1,000)",
    "education": "Education",
    "ideology": "Ideology",
}


def write(writer, name, path, labels, **options):
    """Store each factor as codes with value labels, as SPSS and Stata users do."""
    data, values = mn.datasets.load(name)[list(labels)].copy(), {}
    for column in data.select_dtypes("category"):
        levels = data[column].cat.categories
        values[column] = {at: text[0].upper() + text[1:] for at, text in enumerate(levels, 1)}
        data[column] = (data[column].cat.codes + 1).where(data[column].notna())
    writer(data, HERE / path, column_labels=labels, variable_value_labels=values, **options)


write(pyreadstat.write_sav, "nhanes", "nhanes.sav", NHANES, row_compress=True)
write(pyreadstat.write_dta, "election", "election.dta", ELECTION)
