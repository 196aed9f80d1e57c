"""Reading foreign objects and writing them: one module for each protocol or library.

Libraries are recognised through `sys.modules`, and imported only to build an output.
"""
