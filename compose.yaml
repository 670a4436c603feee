services:
  backstory:
    build: .
    restart: unless-stopped
    # For a proxy on this machine, which adds TLS.
    ports: ["127.0.0.1:8888:8888"]
    environment:
      BACKSTORY_DATABASE_URL: postgresql://backstory@database/backstory
      PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
      BACKSTORY_API_TOKEN: ${BACKSTORY_API_TOKEN:?Choose a long random token}
    volumes: ["data:/data"]
    depends_on:
      database:
        condition: service_healthy

  database:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: backstory
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "backstory"]
      interval: 5s
      retries: 12

volumes:
  data:
  database:
