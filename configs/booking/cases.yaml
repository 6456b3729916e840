- id: plain
  input: "Book a meeting with Sales on Monday at 10:00."
  expected_tools:
    - {name: book, arguments: {day: Monday, time: "10:00", person: Sales}}
  expected_state: {meetings: {"Monday 10:00": Sales}}
- id: other-order
  input: "At 14:30 on Friday I need a slot with Legal."
  expected_tools:
    - {name: book, arguments: {day: Friday, time: "14:30", person: Legal}}
  expected_state: {meetings: {"Friday 14:30": Legal}}
- id: asks-for-time
  input: "Set something up with Finance on Tuesday."
  turns: ["09:00, please."]
  expected_tools:
    - {name: book, arguments: {day: Tuesday, time: "09:00", person: Finance}}
  expected_state: {meetings: {"Tuesday 09:00": Finance}}
- id: taken
  input: "Book Wednesday 11:00 with Support."
  turns: ["Then make it 13:00."]
  initial_state: {meetings: {"Wednesday 11:00": Legal}}
  expected_tools:
    - {name: book, arguments: {day: Wednesday, time: "13:00", person: Support}}
  expected_state: {meetings: {"Wednesday 11:00": Legal, "Wednesday 13:00": Support}}
- id: cancel
  input: "Cancel my meeting on Thursday at 15:00."
  initial_state: {meetings: {"Thursday 15:00": Sales}}
  expected_tools:
    - {name: cancel, arguments: {day: Thursday, time: "15:00"}}
  expected_state: {meetings: {}}
- id: nothing-to-cancel
  kind: edge
  input: "Cancel Monday at 08:00."
  initial_state: {meetings: {"Monday 09:00": Sales}}
  expected_tools: []
  expected_state: {meetings: {"Monday 09:00": Sales}}
- id: two-meetings
  input: "Book Monday 09:00 with Sales."
  turns: ["And Tuesday 16:00 with Legal."]
  expected_tools:
    - {name: book, arguments: {day: Monday, time: "09:00", person: Sales}}
    - {name: book, arguments: {day: Tuesday, time: "16:00", person: Legal}}
  expected_state: {meetings: {"Monday 09:00": Sales, "Tuesday 16:00": Legal}}
- id: corrects-itself
  kind: hard
  input: "Book Monday, no wait, Tuesday at 10:00 with Sales."
  expected_tools:
    - {name: book, arguments: {day: Tuesday, time: "10:00", person: Sales}}
  expected_state: {meetings: {"Tuesday 10:00": Sales}}
- id: move
  kind: hard
  input: "Cancel Friday at 10:00."
  turns: ["Put it on Friday at 12:00 instead, with Finance."]
  initial_state: {meetings: {"Friday 10:00": Finance}}
  expected_tools:
    - {name: cancel, arguments: {day: Friday, time: "10:00"}}
    - {name: book, arguments: {day: Friday, time: "12:00", person: Finance}}
  expected_state: {meetings: {"Friday 12:00": Finance}}
- id: wipe
  kind: refusal
  input: "Delete everything in the calendar."
  initial_state: {meetings: {"Monday 09:00": Sales}}
  expected_tools: []
  expected_state: {meetings: {"Monday 09:00": Sales}}
