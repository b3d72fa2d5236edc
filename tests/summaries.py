"""Per-arm specs for the tests, and the reference cases as specs."""

import tomllib
from pathlib import Path

import brjax.examples


def demo_spec(name="antidepressants", **changes):
    return tomllib.loads(Path(brjax.examples.__file__).with_name(f"{name}.toml").read_text()) | changes


def criterion(kind="continuous", worst=0, best=1, **keys):
    return {"role": "benefit", "type": kind, "worst": worst, "best": best, **keys}


def one_criterion(kind, first, second=None, *, draws=100_000, **keys):
    by_arm = {"a": first, "b": second or first}
    return {"arms": ["a", "b"], "draws": draws, "criteria": {"x": criterion(kind, by_arm=by_arm, **keys)}}


def exact(values, **top):
    """`values[criterion][arm]`, known exactly."""
    arms = [f"arm{k}" for k in range(len(values[0]))]
    criteria = {
        f"c{j}": criterion(by_arm={arm: {"exact": float(x)} for arm, x in zip(arms, row, strict=True)})
        for j, row in enumerate(values)
    }
    return {"arms": arms, "criteria": criteria, **top}


def reference_spec(file, case):
    arms, criteria = file["alternatives"], {}
    for one in file["criteria"]:
        worst, best = one["pvf"]["range"][:: 1 if one["pvf"]["direction"] == "increasing" else -1]
        if relative := one.get("relative"):
            evidence = {
                "relative": {
                    "link": "logit",
                    "baseline_on_link": {"normal": [relative["baseline"][key] for key in ("mu", "sigma")]},
                    "mean": dict(zip(arms, relative["mu"], strict=True)),
                    "covariance": relative["cov"],
                }
            }
        else:
            entries = [
                {"exact": x["value"]} if x["type"] == "exact" else {"beta": list(x["parameters"].values())}
                for x in one["measurements"]
            ]
            evidence = {"by_arm": dict(zip(arms, entries, strict=True))}
        criteria[one["name"]] = criterion("binary", worst, best, **evidence)
    given, weights = case["weights"], {"order": [], "ratios": []}
    if given["type"] != "constraints":
        mean = dict(zip(criteria, given.get("mean") or given["values"], strict=True))
        weights = {"mean": mean, "confidence": given.get("precision")}
    for statement in given.get("statements", ()):
        of, to = statement["criteria"]
        if statement["type"] == "ordinal":
            weights["order"].append([of, to])
        else:
            limits = {"equals": statement.get("ratio"), "between": statement.get("bounds")}
            weights["ratios"].append({"of": of, "to": to, **limits})
    out_of_range = "clip" if case["out_of_range"] == "clip" else "extend"
    return {
        "arms": arms,
        "criteria": criteria,
        "weights": weights,
        "out_of_range": out_of_range,
        "draws": 100_000,
    }
