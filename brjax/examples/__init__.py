"""Bundled examples: their specs, their data and the terms that those come with."""

from pathlib import Path

FOLDER = Path(__file__).parent
DEMOS = {
    "antidepressants": "Tervonen's analysis of a published three-arm trial, with no stated weights",
    "lung": "MCADA's lung cancer case, from published figures and stand-ins for its patient data",
    "pancreatic": "MCADA's pancreatic cancer case, from published figures and stand-ins for its patient data",
    "cdisc": "CDISC's public pilot data: 254 patients, three arms, two benefits and four adverse events",
    "creatine": "A simulated trial shaped like the MLT-SMAA paper's: 1,652 patients with their own weights",
    "leopold": "Daily bleed forecasts for a simulated haemophilia A cohort shaped like the LEOPOLD trials",
}
