// class-transformer ships no types for the module that holds what @Type() declared.
declare module 'class-transformer/cjs/storage.js' {
  import type { ExposeMetadata, TypeMetadata } from 'class-transformer';

  export const defaultMetadataStorage: {
    findTypeMetadata(target: unknown, property: string): TypeMetadata | undefined;
    _typeMetadatas: Map<unknown, Map<string, TypeMetadata>>;
    _transformMetadatas: Map<unknown, Map<string, unknown>>;
    _excludeMetadatas: Map<unknown, Map<string | undefined, unknown>>;
    _exposeMetadatas: Map<unknown, Map<string, ExposeMetadata>>;
  };
}
