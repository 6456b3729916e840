"""Minutes by extraction: it keeps the lines that sound like a decision or a task."""

import re

DECISION = re.compile(r"beschlie|beschlossen|vereinbart|genehmigt|abgelehnt|vertagt|übernimmt|kümmert|muss")


def minutes(transcript, variables):
    said = (line.partition(": ")[2] for line in transcript.splitlines())
    return "\n".join(f"- {line}" for line in said if DECISION.search(line)) or "Keine Beschlüsse."
