from panorai_graph.cli import main

main()
