"""One module per stage of the recipe. Each plans units in the driver, and defines what a worker does with one."""
