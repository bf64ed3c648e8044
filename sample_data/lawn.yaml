name: lawn
variables:
  Rain: {states: [no, yes]}
  Sprinkler: {states: [off, on], parents: [Rain]}
  Wet: {states: [no, yes], parents: [Sprinkler, Rain]}
