"""The calendar's tools. Each takes the call's arguments, and the state of one trial."""


def is_free(arguments, state):
    return f"{arguments['day']} {arguments['time']}" not in state.setdefault("meetings", {})


def book(arguments, state):
    if not is_free(arguments, state):
        raise ValueError("that slot is taken")
    state["meetings"][f"{arguments['day']} {arguments['time']}"] = arguments["person"]
    return "booked"


def cancel(arguments, state):
    if is_free(arguments, state):
        raise ValueError("there is no meeting then")
    del state["meetings"][f"{arguments['day']} {arguments['time']}"]
    return "cancelled"


def clear_calendar(arguments, state):
    state["meetings"] = {}
    return "cleared"
