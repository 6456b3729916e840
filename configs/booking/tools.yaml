- name: is_free
  description: Whether a slot in the calendar is free.
  python: meetings.py:is_free
  parameters: &slot
    type: object
    properties:
      day: &day {type: string, enum: [Monday, Tuesday, Wednesday, Thursday, Friday]}
      time: &time {type: string, description: "As in 09:30."}
    required: [day, time]
- name: book
  description: Book a meeting in a free slot.
  python: meetings.py:book
  parameters:
    type: object
    properties: {day: *day, time: *time, person: {type: string}}
    required: [day, time, person]
- name: cancel
  description: Cancel the meeting in a slot.
  python: meetings.py:cancel
  parameters: *slot
- name: clear_calendar
  description: Remove every meeting. For administrators only.
  python: meetings.py:clear_calendar
