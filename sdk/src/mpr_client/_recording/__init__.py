"""An episode's transcript, and tools' results as text. The server's live episodes use it too."""
