"""The command line. Heavy modules are imported inside the commands, so that help and completion stay quick."""
