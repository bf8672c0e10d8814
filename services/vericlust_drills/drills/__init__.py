"""Drills: faults and cheats against a private, real stack, judged from the outside.

A `Scenario` runs on a `DrillDeployment`, which yields a `Record`. The judge and the report
read nothing but that record.
"""
