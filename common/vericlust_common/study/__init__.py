"""What the parties to a study share: its terms, its questions, their privacy, and the circuit."""
