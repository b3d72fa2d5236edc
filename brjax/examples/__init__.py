"""Bundled examples: their specs, their data and the terms that those come with."""

DEMOS = {
    "cdisc": "CDISC's public pilot data: 254 patients, three arms, two benefits and four adverse events",
    "creatine": "A simulated trial shaped like the MLT-SMAA paper's: 1,652 patients with their own weights",
    "leopold": "Daily bleed forecasts for a simulated haemophilia A cohort shaped like the LEOPOLD trials",
}
