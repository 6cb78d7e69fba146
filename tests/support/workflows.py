"""Runs the `run` steps of a GitHub workflow's job as a runner would."""

import os
import re

import yaml

from tests.support.project import run


def evaluate(text, context):
    """Knows names, quoted text, && and ||."""
    if not (expression := re.fullmatch(r"\$\{\{ (.*) \}\}", text)):
        return text

    def term(name):
        return name.strip("'") if name.startswith("'") else context.get(name, "")

    chains = [list(map(term, choice.split(" && "))) for choice in expression[1].split(" || ")]
    return next((chain[-1] for chain in chains if all(chain)), "")


def run_job(path, job, checkout, context, environment=()):
    """Returns the result of the last step that ran, and the job summary."""
    workflow = yaml.safe_load(path.read_text())
    (summary := checkout.parent / "summary.md").write_text("")
    for step in (step for step in workflow["jobs"][job]["steps"] if "run" in step):
        stated = workflow["env"] | step.get("env", {})
        env = os.environ | dict(environment) | {"GITHUB_STEP_SUMMARY": str(summary)}
        env |= {name: evaluate(text, context) for name, text in stated.items()}
        if (result := run(["bash", "-e", "-c", step["run"]], cwd=checkout, env=env)).returncode:
            break
    return result, summary.read_text()
