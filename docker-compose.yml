x-handid: &handid
  build: { context: ., dockerfile: docker/Dockerfile, target: cpu }
  environment:
    HANDID_DATABASE_URL: postgresql://handid@database/handid
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    HANDID_ADMIN_KEY: ${HANDID_ADMIN_KEY:?set it in .env}
    HANDID_ENCRYPTION_KEY: ${HANDID_ENCRYPTION_KEY:?set it in .env}
  depends_on:
    database: { condition: service_healthy }
  restart: unless-stopped

services:
  database:
    image: postgres:18
    environment:
      POSTGRES_USER: handid
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "handid"]
      interval: 3s
      retries: 20
    restart: unless-stopped

  api: &api
    <<: *handid
    profiles: [cpu]
    command: ["serve", "--host", "0.0.0.0", "--no-worker"]
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 30s

  api-gpu:
    <<: *api
    profiles: [gpu]
    build: { context: ., dockerfile: docker/Dockerfile, target: gpu }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  worker:
    <<: *handid
    command: ["worker"]
    healthcheck: { disable: true }

volumes:
  database:
