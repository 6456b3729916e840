import os
import time

asked = []


def answer(text, variables):
    asked.append(text)
    if len(asked) > int(os.environ.get("STALL_AFTER", 1000)):
        print("stalled", flush=True)
        time.sleep(60)
    return {"output": os.environ.get("ALWAYS_SAY", text), "cost": 0.001, "served_model": "app-1"}
