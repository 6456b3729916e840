- input: When does it ship? My order is 101
  expected: Monday
  expected_tools: [{name: order_status, arguments: {order: "101"}}]
- input: When does it ship? My order is 102
  expected: Monday
  expected_tools: [{name: order_status, arguments: {order: "102"}}]
- input: When does it ship? My order is 201
  expected: Friday
  expected_tools: [{name: order_status, arguments: {order: "201"}}]
- input: When does it ship? My order is 202
  expected: Friday
  expected_tools: [{name: order_status, arguments: {order: "202"}}]
