from panorai_graph.compute.stage import Stage

SPLAT_DEPTH = Stage("splat_depth", 1, (), lambda *_: [])
CUTOUTS = Stage("cutouts", 1, (), lambda *_: [])
