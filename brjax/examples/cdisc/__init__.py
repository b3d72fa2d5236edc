"""CDISC's public pilot data. The ADaM tables are shipped unaltered; see TERMS.md and NOTICE."""

from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent


def patient_table() -> pd.DataFrame:
    """One row per patient: covariates, week-24 efficacy (carried forward) and treatment-emergent events."""
    adsl, adae, adadas, adcibc = (
        pd.read_parquet(FOLDER / f"{name}.parquet").set_index("USUBJID")
        for name in ("adsl", "adae", "adadas", "adcibc")
    )
    adas = adadas[adadas["PARAMCD"] == "ACTOT"]
    emergent = adae[adae["TRTEMFL"] == "Y"]

    def week_24(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["AVISITN"] == 24) & (table["ANL01FL"] == "Y") & (table["EFFFL"] == "Y")]

    def had(column: str, *terms: str) -> pd.Series:
        return pd.Series(adsl.index.isin(emergent.index[emergent[column].isin(terms)]), adsl.index, int)

    columns = {
        "arm": adsl["TRT01P"],
        "age": adsl["AGE"],
        "sex": adsl["SEX"],
        "mmse": adsl["MMSETOT"],
        "adas_baseline": adas.loc[adas["ABLFL"] == "Y", "AVAL"],
        "adas_change": week_24(adas)["CHG"],
        "cibic": week_24(adcibc)["AVAL"].astype("Int64"),
        "dermatologic": had("CQ01NAM", "DERMATOLOGIC EVENTS"),
        "dizziness": had("AEDECOD", "DIZZINESS"),
        "nausea_vomiting": had("AEDECOD", "NAUSEA", "VOMITING"),
        "syncope": had("AEDECOD", "SYNCOPE"),
    }
    return pd.DataFrame(columns, index=adsl.index).reset_index(names="id")
