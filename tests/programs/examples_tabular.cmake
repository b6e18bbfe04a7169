if(NOT SPOOL_BUILD_EXAMPLES)
  return()
endif()

# A parcel's fee needs both a column of numbers and one of text.
set(parcels "id;weight;zone;fee;size\n")
foreach(i RANGE 59)
  math(EXPR weight "${i} % 5 + ${i} % 2 * 10")
  set(zone near)
  set(size small)
  math(EXPR fee "100 + 2 * ${weight}")
  if(i GREATER 29)
    set(zone far)
    math(EXPR fee "${fee} + 30")
  endif()
  if(weight GREATER 9)
    set(size large)
  endif()
  string(APPEND parcels "p${i};${weight},5;${zone};${fee};${size}\n")
endforeach()
set(parcels_file ${CMAKE_CURRENT_BINARY_DIR}/parcels.csv)
set(new_parcels_file ${CMAKE_CURRENT_BINARY_DIR}/new_parcels.csv)
file(WRITE ${parcels_file} "${parcels}")
file(WRITE ${new_parcels_file} "zone,weight\nfar,12.5\nmoon,2.5\n")

example_refusal(tabular_without_file "tabular --data FILE.csv" tabular)
example_test(tabular_classes
  "leaving out \"id\".*unseen label: 1.*line 2: \"large\"\nline 3: \"small\"\ntest accuracy 100"
  tabular --data ${parcels_file} --ignore fee --predict ${new_parcels_file} --epochs 40 --threads 1)
example_test(tabular_numbers "line 2: 15[1-6].*test RMSE [0-2]\\.[0-9]+ .always the mean: [12][0-9]"
  tabular --data ${parcels_file} --target fee --features weight,zone --predict ${new_parcels_file}
  --epochs 60 --threads 1)
