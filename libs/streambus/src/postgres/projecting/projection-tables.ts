import type { Component } from '../migrations.js';

export const projectionTables: Component = {
  name: 'projections',
  steps: [
    [
      `CREATE TABLE streambus_projections (
  namespace text NOT NULL,
  projection text NOT NULL,
  catalog text NOT NULL,
  PRIMARY KEY (namespace, projection)
)`,
      `CREATE TABLE streambus_generations (
  namespace text NOT NULL,
  projection text NOT NULL,
  generation integer NOT NULL,
  fence text,
  checkpoint text NOT NULL,
  PRIMARY KEY (namespace, projection, generation)
)`,
      `CREATE TABLE streambus_documents (
  namespace text NOT NULL,
  projection text NOT NULL,
  generation integer NOT NULL,
  id bytea NOT NULL,
  value text NOT NULL,
  PRIMARY KEY (namespace, projection, generation, id)
)`,
      `CREATE TABLE streambus_seen (
  namespace text NOT NULL,
  projection text NOT NULL,
  generation integer NOT NULL,
  id bytea NOT NULL,
  value text NOT NULL,
  PRIMARY KEY (namespace, projection, generation, id)
)`,
    ],
    [
      `CREATE TABLE streambus_indexed (
  namespace text NOT NULL,
  projection text NOT NULL,
  generation integer NOT NULL,
  id bytea NOT NULL,
  PRIMARY KEY (namespace, projection, generation, id)
)`,
    ],
  ],
};
