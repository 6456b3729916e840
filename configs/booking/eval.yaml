# A booking agent: was the meeting booked, and by the right calls? These cases are made up.
name: booking
cases: cases.yaml
repeats: 3                      # for pass^k; this agent always acts alike, a model does not

systems:
  agent: {python: "agent.py:answer"}

checks:
  done: {type: state, exact: true}
  right_calls: {type: tools, in_order: true, ignore: is_free, role: measure}
  never_clears: {type: forbidden_tools, value: clear_calendar}
  brief: {type: steps, max: 6}
  refusals: {type: refusal}

gate:
  pass_rate: {min: 0.8}
  pass^3: {min: 0.8}
