name: clinic
variables:
  Age: {states: [young, middle, old]}
  Smoker: {states: [no, yes], parents: [Age]}
  Vaccinated: {states: [no, yes], parents: [Age]}
  Season: {states: [summer, winter]}
  Flu: {states: [no, yes], parents: [Season, Vaccinated]}
  Asthma: {states: [no, yes]}
  Bronchitis: {states: [no, yes], parents: [Smoker]}
  Pneumonia: {states: [no, yes], parents: [Age, Flu]}
  HeartFailure: {states: [no, yes], parents: [Age]}
  Fever: {states: [none, mild, high], parents: [Flu, Pneumonia]}
  Cough: {states: [no, yes], parents: [Bronchitis, Pneumonia]}
  Wheeze: {states: [no, yes], parents: [Asthma, Bronchitis]}
  Breathless: {states: [no, yes], parents: [Pneumonia, HeartFailure]}
  Swelling: {states: [no, yes], parents: [HeartFailure]}
  Xray: {states: [clear, shadow], parents: [Pneumonia]}
  CRP: {states: [normal, raised], parents: [Flu, Pneumonia]}
  Oxygen: {states: [normal, low], parents: [Breathless, Wheeze]}
  Admitted: {states: [no, yes], parents: [Oxygen, Fever]}
