# The model that clinic.csv was simulated from. Its numbers are invented.
name: clinic
variables:
  Age: {states: [young, middle, old], cpt: [0.3, 0.42, 0.28]}
  Smoker:
    states: [no, yes]
    parents: [Age]
    cpt:
      - {given: {Age: young}, p: [0.73, 0.27]}
      - {given: {Age: middle}, p: [0.67, 0.33]}
      - {given: {Age: old}, p: [0.77, 0.23]}
  Vaccinated:
    states: [no, yes]
    parents: [Age]
    cpt:
      - {given: {Age: young}, p: [0.73, 0.27]}
      - {given: {Age: middle}, p: [0.6, 0.4]}
      - {given: {Age: old}, p: [0.29, 0.71]}
  Season: {states: [summer, winter], cpt: [0.45, 0.55]}
  Flu:
    states: [no, yes]
    parents: [Season, Vaccinated]
    cpt:
      - {given: {Season: summer, Vaccinated: no}, p: [0.9, 0.1]}
      - {given: {Season: summer, Vaccinated: yes}, p: [0.96, 0.04]}
      - {given: {Season: winter, Vaccinated: no}, p: [0.6, 0.4]}
      - {given: {Season: winter, Vaccinated: yes}, p: [0.82, 0.18]}
  Asthma: {states: [no, yes], cpt: [0.85, 0.15]}
  Bronchitis:
    states: [no, yes]
    parents: [Smoker]
    cpt:
      - {given: {Smoker: no}, p: [0.9, 0.1]}
      - {given: {Smoker: yes}, p: [0.62, 0.38]}
  Pneumonia:
    states: [no, yes]
    parents: [Age, Flu]
    cpt:
      - {given: {Age: young, Flu: no}, p: [0.95, 0.05]}
      - {given: {Age: young, Flu: yes}, p: [0.79, 0.21]}
      - {given: {Age: middle, Flu: no}, p: [0.92, 0.08]}
      - {given: {Age: middle, Flu: yes}, p: [0.71, 0.29]}
      - {given: {Age: old, Flu: no}, p: [0.85, 0.15]}
      - {given: {Age: old, Flu: yes}, p: [0.52, 0.48]}
  HeartFailure:
    states: [no, yes]
    parents: [Age]
    cpt:
      - {given: {Age: young}, p: [0.96, 0.04]}
      - {given: {Age: middle}, p: [0.9, 0.1]}
      - {given: {Age: old}, p: [0.75, 0.25]}
  Fever:
    states: [none, mild, high]
    parents: [Flu, Pneumonia]
    cpt:
      - {given: {Flu: no, Pneumonia: no}, p: [0.86, 0.11, 0.03]}
      - {given: {Flu: no, Pneumonia: yes}, p: [0.2, 0.35, 0.45]}
      - {given: {Flu: yes, Pneumonia: no}, p: [0.2, 0.45, 0.35]}
      - {given: {Flu: yes, Pneumonia: yes}, p: [0.05, 0.25, 0.7]}
  Cough:
    states: [no, yes]
    parents: [Bronchitis, Pneumonia]
    cpt:
      - {given: {Bronchitis: no, Pneumonia: no}, p: [0.8, 0.2]}
      - {given: {Bronchitis: no, Pneumonia: yes}, p: [0.25, 0.75]}
      - {given: {Bronchitis: yes, Pneumonia: no}, p: [0.2, 0.8]}
      - {given: {Bronchitis: yes, Pneumonia: yes}, p: [0.02, 0.98]}
  Wheeze:
    states: [no, yes]
    parents: [Asthma, Bronchitis]
    cpt:
      - {given: {Asthma: no, Bronchitis: no}, p: [0.95, 0.05]}
      - {given: {Asthma: no, Bronchitis: yes}, p: [0.8, 0.2]}
      - {given: {Asthma: yes, Bronchitis: no}, p: [0.33, 0.67]}
      - {given: {Asthma: yes, Bronchitis: yes}, p: [0.1, 0.9]}
  Breathless:
    states: [no, yes]
    parents: [Pneumonia, HeartFailure]
    cpt:
      - {given: {Pneumonia: no, HeartFailure: no}, p: [0.89, 0.11]}
      - {given: {Pneumonia: no, HeartFailure: yes}, p: [0.29, 0.71]}
      - {given: {Pneumonia: yes, HeartFailure: no}, p: [0.38, 0.62]}
      - {given: {Pneumonia: yes, HeartFailure: yes}, p: [0.03, 0.97]}
  Swelling:
    states: [no, yes]
    parents: [HeartFailure]
    cpt:
      - {given: {HeartFailure: no}, p: [0.94, 0.06]}
      - {given: {HeartFailure: yes}, p: [0.31, 0.69]}
  Xray:
    states: [clear, shadow]
    parents: [Pneumonia]
    cpt:
      - {given: {Pneumonia: no}, p: [0.95, 0.05]}
      - {given: {Pneumonia: yes}, p: [0.12, 0.88]}
  CRP:
    states: [normal, raised]
    parents: [Flu, Pneumonia]
    cpt:
      - {given: {Flu: no, Pneumonia: no}, p: [0.88, 0.12]}
      - {given: {Flu: no, Pneumonia: yes}, p: [0.23, 0.77]}
      - {given: {Flu: yes, Pneumonia: no}, p: [0.6, 0.4]}
      - {given: {Flu: yes, Pneumonia: yes}, p: [0.06, 0.94]}
  Oxygen:
    states: [normal, low]
    parents: [Breathless, Wheeze]
    cpt:
      - {given: {Breathless: no, Wheeze: no}, p: [0.95, 0.05]}
      - {given: {Breathless: no, Wheeze: yes}, p: [0.88, 0.12]}
      - {given: {Breathless: yes, Wheeze: no}, p: [0.48, 0.52]}
      - {given: {Breathless: yes, Wheeze: yes}, p: [0.25, 0.75]}
  Admitted:
    states: [no, yes]
    parents: [Oxygen, Fever]
    cpt:
      - {given: {Oxygen: normal, Fever: none}, p: [0.94, 0.06]}
      - {given: {Oxygen: normal, Fever: mild}, p: [0.87, 0.13]}
      - {given: {Oxygen: normal, Fever: high}, p: [0.55, 0.45]}
      - {given: {Oxygen: low, Fever: none}, p: [0.35, 0.65]}
      - {given: {Oxygen: low, Fever: mild}, p: [0.18, 0.82]}
      - {given: {Oxygen: low, Fever: high}, p: [0.04, 0.96]}
